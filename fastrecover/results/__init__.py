"""What a run comes to: labels, claims, explanations, predictions and plots."""
