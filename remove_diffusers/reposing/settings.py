"""The tuning numbers of re-posing. Lengths are shares of the side of a fault's window."""

MASK_ERROR = 0.014  # how far the tracker's outline can be from the person's
FEATHER = 0.004  # the width of a patch's soft edge
MARGIN = 0.012  # around what differs, which is replaced with it
THIN = 0.008  # a difference narrower than this is a shifted edge, not a fault
REACH = 0.06  # how far beyond its known region a fault is followed
REDRAW_MARGIN = 0.025  # around a patch, which a model should draw again too
BODY_MARGIN = 0.04  # and around a whole body, whose pose is less certain

DIFFERENT = 10  # levels from which two pictures differ
DISAGREE = 30  # levels from which they show different things
CALM = 20  # levels of change between frames that count as none

FLOW_SIDE = 256  # pixels; optical flow runs on pictures no larger
STILL_JOINT = 0.015  # a joint that moves less is left to optical flow
BONE_WIDTH = 0.01  # within this, neighbouring bones pull alike
LIMB_REACH = 0.06  # from a stretched limb's bones, beyond which nothing is changed
HOPELESS = 0.5  # share of the broken part on which the two sound frames may disagree

PROP_SIDE = 192  # pixels across the pictures in which props are followed
PROP_SPEED = 0.25  # a second

# Another camera or motion.
OUTLINE_MARGIN = 0.09  # of the root of the people's area: their hair and blur beyond their outline
HOLE_MARGIN = 0.004  # of the picture's longer side
SEEN_DEPTH = 0.05  # metres behind the filmed surface within which a point counts as seen
FAR = 100.0  # metres to a background whose depth is not known
