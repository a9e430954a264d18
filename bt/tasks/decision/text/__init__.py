"""Measures replies that are free text, such as letters."""
