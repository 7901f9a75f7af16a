from django.http import JsonResponse
from django.urls import path

from notes.models import Note


def notes(request):
    if request.method == "POST":
        return JsonResponse({"id": Note.objects.create(text=request.POST["text"]).id}, status=201)
    return JsonResponse({"notes": [note.text for note in Note.objects.all()]})


urlpatterns = [path("notes", notes)]
