from django.urls import path

from sessions_app.resume import views

urlpatterns = [
    path("sessions/<uid>/resume/", views.resume, name="resume"),
    path("sessions/<uid>/resume/download/", views.download, name="resume-download"),
]
