from django.urls import path

from sessions_app.compaction import settings_views, views

urlpatterns = [
    path("sessions/<uid>/compact/", views.compact, name="compact"),
    path("sessions/<uid>/compact/jobs/<int:number>/", views.job, name="compact-job"),
    path("sessions/<uid>/compact/<compaction_uid>/", views.outcome, name="compact-outcome"),
    path("sessions/<uid>/undo/", views.undo, name="undo"),
    path("sessions/<uid>/pins/<key:key>/", views.pin, name="pin"),
    path("settings/model/", settings_views.model_settings, name="settings-model"),
]
