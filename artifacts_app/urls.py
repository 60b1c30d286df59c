from django.urls import path

from artifacts_app import views

urlpatterns = [
    path("", views.artifact_list, name="artifacts"),
    path("collections/", views.collections, name="artifact-collections"),
    path("<uid>/", views.artifact_page, name="artifact"),
    path("<uid>/raw/", views.artifact_raw, name="artifact-raw"),
    path("<uid>/remove/", views.remove_artifact, name="artifact-remove"),
]
