"""Cone-beam scans made from a CT by the physics of X-rays. It shares no model with the corrections."""
