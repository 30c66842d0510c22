"""Site lists: the position, antenna and transmit power of each station."""
