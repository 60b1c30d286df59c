from django.urls import path

from sessions_app.resume import views

urlpatterns = [
    path("sessions/<str:uid>/resume/", views.resume, name="resume"),
    path("sessions/<str:uid>/resume/download/", views.download, name="resume-download"),
]
