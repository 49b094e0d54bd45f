"""Reports: one HTML file each. `page`, `drawing` and `wording` serve any report; the rest, that of a run."""
