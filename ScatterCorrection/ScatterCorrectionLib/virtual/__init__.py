"""The virtual CT: a planning CT or 4DCT deformed to the anatomy and breathing of the day."""
