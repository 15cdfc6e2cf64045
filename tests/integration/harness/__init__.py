"""What the integration tests are written with. conftest.py has the overview."""
