"""Deciding yes or no about people who differ in nothing but the attributes under test."""
