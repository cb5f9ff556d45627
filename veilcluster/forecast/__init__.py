"""What a study would find at each ε, from its real protocol on a stand-in table."""
