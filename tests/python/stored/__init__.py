"""What users have on disk from earlier releases. Files are added here, and never changed."""
