from sessions_app.onboarding import demo, uploads

__all__ = ["demo", "uploads"]
