"""The tuning numbers of the search for faults. A height is the person's, in the picture."""

# The window that follows a person.
WINDOW = 1.45  # heights across
SIDE = 128  # pixels across, for optical flow; feet and limbs are read at twice this
WINDOW_DRIFT = 0.06  # of its side, before the window is moved
SITE, SITE_SIDE = 1.7, 256  # heights and pixels across the masks that a fault keeps
SLOWEST_RATE = 10.0  # fps; with fewer frames, any pose can follow any other

# Steps between frames.
NOISE, CLEAR = 8, 32  # levels: a difference counts from the first, and fully from the second
FAST = 0.8  # heights a second; optical flow often fails on what moves faster
CUT = 0.2  # share of the window's border that is unexplained at a cut or a flash

# Breaks. Areas are shares of the person's own.
NEIGHBOURHOOD = 0.25  # seconds on each side in which a step's two neighbours lie
SECOND = 0.5  # the weight of the further neighbour
FASTEST = 2.5  # heights a second: how far away a neighbour's motion may be and excuse a change
SLOW = 0.2  # the weight of slow, explained motion as such an excuse
CONTRAST = 1.5  # a break is this much larger than what is busy on either side
ONE_SIDED_CONTRAST = 2.0  # or than all that changes on one side
ONE_SIDED = 0.5  # and then has this worth
PURITY = 0.6  # a blob belongs to a break if its unexcused share is this much of the main one's
FAINT_BREAK = 0.007  # area; less is noise
LONE_BREAK = 0.06  # area from which a break with no other end is listed as unsure

# Pairs of breaks.
LONGEST_BREAK = 0.7  # seconds
LONGEST_GUESS = 0.3  # seconds for which a whole body is replaced if neither break is lone
SMALL_BREAK = 0.014  # area, as the geometric mean of both, if each undoes the other
CLEAR_BREAK = 0.04  # and if only one does
STANDING_OUT = 1 / 3  # share of one of two smaller breaks that must be unexcused
UNDONE = 0.5  # share of a break's changes that the other must reverse
UNDONE_EXACTLY = 0.8  # and for two faint breaks
BUSY_WORTH = 0.05  # of a change among fast motion, in the choice of a fault's other end
DRIFT, DRIFT_TIME = 0.5, 0.3  # heights a second, and seconds, by which a fault's place may move
FLICKER, FLICKER_BREAK = 0.11, 0.007  # seconds and area within which a break widens a fault
ONE_PART = 0.5  # share of a break that must lie on one part, for it to be that part's
ON_LIMB = 0.06  # heights from a limb's bones within which a change lies on it
FOREIGN = 0.5  # share of new colours beyond which something else has come into view

# Stretched limbs.
STRETCH_LAGS = (0.22, 0.45)  # seconds from a stretch's peak to the frames that it is compared with
STRETCH_TURN = 30  # degrees; a limb that turns further is not compared
STRETCH = 1.14  # the least growth of the colours along a limb
OVERLONG = 1.03  # of the limb's full length
OTHER_SIDE = 0.88  # of the other side's, the least that a full length can be
STRETCH_GAIN = 0.024  # share of the mismatch that the growth must remove, for each level left
TRACKED_STRETCH = 1.25  # growth of the landmarks, which needs the colours of one side only
STRETCH_TIME = 0.08  # seconds

# Sliding feet.
RESTING = 0.04  # heights a second
SHORTEST_SLIDE = 0.035  # heights, one way
SLIDE_TIMES = (0.22, 1.0)  # seconds, one way; quicker is a hop
LONE_SLIDE = 0.4  # seconds from which a slide that does not return is listed as unsure
SLIDE_SLOPE = 0.35  # vertical travel over horizontal; more is a step
SLIDE_LEFT = 0.7  # share of a slide that may remain after the way back
SLIDE_HIPS = 0.3  # share of it that the hips must go along
SLIDE_PAUSE = 0.3  # seconds between the way out and the way back

# The tracker's confidence, from 0 to 1.
CLEAR_BODY = 0.5  # of a shoulder on each side of a fault; with less, the fault is a doubt
UNCLEAR_BODY, UNCLEAR_TIME = 0.5, 0.25  # of the joints in view, and seconds, listed as a doubt

ONE_GAP = 0.3  # seconds; a person who is lost again sooner is listed once
LONGEST_MARK = 3.0  # seconds
