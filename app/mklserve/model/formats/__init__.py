"""The stored state, exports, and conversions from earlier formats."""
