"""Clinical arithmetic. It needs nothing but the standard library."""

NOTICE = "Research software, not a medical device. Every figure needs a clinician's judgement."
