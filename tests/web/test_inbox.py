from support.browser import PHONE, resize, serve


def test_the_link_leads_to_the_inbox(project, open_page):
    with serve(project) as site:
        page = open_page(site)
        assert page.url == site.url()
        page.keyboard.press("?")
        assert "Inbox" in page.inner_text("#keys")
        resize(page, PHONE)
