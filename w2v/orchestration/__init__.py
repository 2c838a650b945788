"""The stages that a run and a search share, and the folder that they leave."""
