"""From predictions to scores, by way of counts that add up over photos and sites."""
