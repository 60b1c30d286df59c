from django.urls import include, path

from kramweb.api import api
from kramweb.core import token_views

urlpatterns = [
    path("api/v1/", api.urls),
    path("settings/tokens/", token_views.token_list, name="settings-tokens"),
    path("settings/tokens/<prefix>/revoke/", token_views.revoke_token, name="revoke-token"),
    path("artifacts/", include("artifacts_app.urls")),
    path("", include("sessions_app.urls")),
]
