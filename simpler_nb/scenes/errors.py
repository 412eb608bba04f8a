"""What stops a scene from opening."""


class SceneError(ValueError):
    """Its message is for the user, and says what to do."""
