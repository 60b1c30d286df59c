from django.urls import path

from sessions_app.browsing import views

urlpatterns = [
    path("", views.overview_page, name="overview"),
    path("sessions/", views.session_list, name="sessions"),
    path("sessions/<uid>/subagents/", views.subagent_rows, name="session-subagents"),
]
