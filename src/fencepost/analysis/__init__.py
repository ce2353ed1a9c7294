"""Questions about a kernel that go beyond whether it is right."""
