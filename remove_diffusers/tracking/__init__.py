"""What is seen of each person in each frame, and how the camera moves."""

from remove_diffusers.tracking.models import LandmarkModels
from remove_diffusers.tracking.pose import LANDMARK, LANDMARK_NAMES
from remove_diffusers.tracking.tracker import track_people
from remove_diffusers.tracking.tracks import Track, Tracking

__all__ = ["LANDMARK", "LANDMARK_NAMES", "LandmarkModels", "Track", "Tracking", "track_people"]
