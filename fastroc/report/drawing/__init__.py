"""Each kind of plot, drawn on given axes. No text is read as mathematics, since any may be a user's."""
