from django.test import TransactionTestCase


class Notes(TransactionTestCase):
    def test_a_note_is_created(self):
        self.assertEqual(self.client.post("/notes", {"text": "milk"}).status_code, 201)

    def test_only_this_runs_notes_are_listed(self):
        self.client.post("/notes", {"text": "milk"})
        self.assertEqual(self.client.get("/notes").json(), {"notes": ["milk"]})
