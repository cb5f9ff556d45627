"""What parties and the coordinator share: the study, the messages and the clustering maths."""
