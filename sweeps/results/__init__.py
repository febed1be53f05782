"""What stored runs amount to: the ranking, its advice, the winner and the champion."""
