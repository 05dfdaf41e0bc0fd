"""The corrections of one scan, compared in image and in dose."""
