"""Recognising a watermark, JPEG or rounding in an answer."""
