"""From a patient's photos to outlines, depth and %TBSA, each with its interval and its assumptions."""
