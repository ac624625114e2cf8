/* Limits a command to full scale. */
float clamp(float x) { return x < 1.0f ? x : 1.0f; }
