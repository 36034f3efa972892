"""The profiles of recently seen sites, in bounded memory."""

from collections.abc import Iterable
from typing import Protocol
from weakref import WeakValueDictionary

from crawler.titles.model import load_model
from crawler.titles.result import PageFeatures
from crawler.titles.selection import CLEAR_PROBABILITY, Result, compute_probabilities, select_title
from crawler.titles.site_profile import SiteComparison, SiteProfile, get_profile_name

_MAX_SAMPLED_PAGES = 5_000  # A profile that a caller still refers to outlives this limit.
_MAX_INDEXED_PROFILES = 100
_CERTAIN_PROBABILITY = 0.995


class ProfileStore(Protocol):
    def get_profile(self, site: str) -> bytes | None: ...

    def save_profiles(self, rows: Iterable[tuple[str, bytes]]) -> None: ...


class ProfileCache:
    def __init__(self, store: ProfileStore | None = None) -> None:
        self._store = store
        self._profiles: WeakValueDictionary[str, SiteProfile] = WeakValueDictionary()
        self._recent_sizes: dict[SiteProfile, int] = {}  # Least recently used first.
        self._sampled_page_count = 0
        self._indexed: dict[SiteProfile, None] = {}  # Least recently used first.
        self._unsaved: dict[str, SiteProfile] = {}

    def add_page(self, url: str | None, page: PageFeatures) -> SiteProfile:
        """Return the profile of the site of `url`, which has now seen `page`."""
        if (profile := self._profiles.get(name := get_profile_name(url))) is None:
            stored = self._store.get_profile(name) if self._store else None
            profile = self._profiles[name] = SiteProfile.deserialize(stored, name)
        if profile.add_page(page) and self._store and len(profile) > 1:
            self._unsaved[name] = profile
        self._sampled_page_count += len(profile) - self._recent_sizes.pop(profile, 0)
        self._recent_sizes[profile] = len(profile)
        while self._sampled_page_count > _MAX_SAMPLED_PAGES:
            self._sampled_page_count -= self._recent_sizes.pop(next(iter(self._recent_sizes)))
        return profile

    def rerank_page(self, result: Result, page: PageFeatures, profile: SiteProfile) -> None:
        if len(profile) > 1:
            select_title(result, page, self._compare_page(page, profile))
            if self._store:  # The votes have changed.
                self._unsaved[profile.name] = profile

    def rerank_if_clear(self, result: Result, page: PageFeatures, profile: SiteProfile) -> bool:
        """Rerank, unless the decision is so close that another sample could change it."""
        site = self._compare_page(page, profile)
        probability = max(compute_probabilities(page, site, load_model()))
        if is_clear := probability >= (CLEAR_PROBABILITY if site.is_full else _CERTAIN_PROBABILITY):
            select_title(result, page, site)
        return is_clear

    def save(self) -> None:
        if self._store and self._unsaved:
            rows = [(name, profile.serialize()) for name, profile in self._unsaved.items()]
            self._store.save_profiles(rows)
        self._unsaved.clear()

    def _compare_page(self, page: PageFeatures, profile: SiteProfile) -> SiteComparison:
        self._indexed[profile] = self._indexed.pop(profile, None)
        if len(self._indexed) > _MAX_INDEXED_PROFILES:
            del self._indexed[oldest := next(iter(self._indexed))]
            oldest.clear_index()
        return profile.compare_page(page.signature)
