from django.urls import include, path

from kramweb.api import api

urlpatterns = [
    path("api/v1/", api.urls),
    path("", include("sessions_app.urls")),
]
