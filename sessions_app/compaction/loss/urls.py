from django.urls import path

from sessions_app.compaction.loss import views

urlpatterns = [
    path("compactions/<uid>/", views.loss_report, name="compaction"),
    path("compactions/<uid>/kept/", views.kept_share, name="compaction-kept"),
]
