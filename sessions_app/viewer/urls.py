from django.urls import include, path

from sessions_app.viewer import editing, views

session_patterns = [
    path("", views.session_page, name="session"),
    path("messages/<key:key>/", views.session_page, name="message"),
    path("parts/changes/", views.changes, name="session-changes"),
    path("parts/compactions/", views.compactions, name="session-compactions"),
    path("parts/entry/", views.entry, name="session-entry"),
    path("parts/find/", views.find, name="session-find"),
    path("parts/jump/", views.jump, name="session-jump"),
    path("parts/outline/", views.outline, name="session-outline"),
    path("parts/summary/", views.summary, name="session-summary"),
    path("parts/transcript/", views.transcript, name="session-transcript"),
    path("delete/", editing.delete, name="session-delete"),
    path("rename/", editing.rename, name="session-rename"),
    path("star/", editing.star, name="session-star"),
]

urlpatterns = [path("sessions/<uid>/", include(session_patterns))]
