"""The calendar's seasons in seconds, which is how forecasters count time."""

MINUTE, HOUR, DAY, WEEK, YEAR = 60.0, 3600.0, 86400.0, 604800.0, 365.2425 * 86400
MONTH = YEAR / 12
