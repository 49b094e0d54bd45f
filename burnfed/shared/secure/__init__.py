"""Secure sums by double masking (Bonawitz et al., CCS 2017), on library primitives."""
