"""What is wrong with the people in a video, judged by its pixels."""

from remove_diffusers.faults.fault import Fault, retimed
from remove_diffusers.faults.report import describe_faults, entry, later, listed
from remove_diffusers.faults.search import find_faults
from remove_diffusers.faults.spans import Span, Spans, check_spans, spans_within
from remove_diffusers.faults.tracks import corrected_track

__all__ = [
    "Fault",
    "Span",
    "Spans",
    "check_spans",
    "corrected_track",
    "describe_faults",
    "entry",
    "find_faults",
    "later",
    "listed",
    "retimed",
    "spans_within",
]
