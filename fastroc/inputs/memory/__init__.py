"""Reading from memory: arrays, data frames, Arrow tables and streams."""
