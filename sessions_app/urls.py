from django.urls import URLPattern, URLResolver, include, path, register_converter

from sessions_app.converters import KeyConverter

register_converter(KeyConverter, "key")

urlpatterns: list[URLPattern | URLResolver] = [
    path("", include("sessions_app.browsing.urls")),
    path("", include("sessions_app.onboarding.urls")),
    path("", include("sessions_app.preferences.urls")),
    path("", include("sessions_app.hints.urls")),
    path("", include("sessions_app.search.urls")),
    path("", include("sessions_app.compaction.urls")),
    path("", include("sessions_app.compaction.loss.urls")),
    path("", include("sessions_app.exporting.urls")),
    path("", include("sessions_app.resume.urls")),
    path("", include("sessions_app.viewer.urls")),
]
