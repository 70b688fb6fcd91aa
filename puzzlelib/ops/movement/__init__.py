"""Operations that move, pick or join elements."""
