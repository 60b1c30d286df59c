from django.urls import URLPattern, URLResolver, include, path

urlpatterns: list[URLPattern | URLResolver] = [
    path("", include("sessions_app.browsing.urls")),
    path("", include("sessions_app.onboarding.urls")),
    path("", include("sessions_app.preferences.urls")),
    path("", include("sessions_app.search.urls")),
    path("", include("sessions_app.compaction.urls")),
    path("", include("sessions_app.compaction.loss.urls")),
    path("", include("sessions_app.exporting.urls")),
    path("", include("sessions_app.resume.urls")),
]
