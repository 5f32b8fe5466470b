"""The published datasets: where each comes from, on what terms, and how it becomes images."""
