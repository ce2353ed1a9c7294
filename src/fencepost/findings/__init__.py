"""Plain data: findings, reports and the rule catalogue."""
