from django.urls import URLPattern, URLResolver, include, path

urlpatterns: list[URLPattern | URLResolver] = [
    path("", include("sessions_app.search.urls")),
    path("", include("sessions_app.exporting.urls")),
]
