"""Large-scale gains at many user locations: radio maps and measurement reports."""
