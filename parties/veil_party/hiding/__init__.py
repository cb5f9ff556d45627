"""Changing a set of transactions so that mining it no longer finds the sensitive itemsets."""
