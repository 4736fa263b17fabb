"""Made-up homes, buildings and weather: mock data, and all that the starting models learn from."""
