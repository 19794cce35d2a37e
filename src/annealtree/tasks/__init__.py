"""One module a task: its row statistics, leaf estimate, held-out score and node summary."""
