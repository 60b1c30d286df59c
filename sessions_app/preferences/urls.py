from django.urls import path

from sessions_app.preferences import views

urlpatterns = [path("settings/", views.storage_settings, name="settings")]
