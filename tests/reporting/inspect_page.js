// Return the layout measurements and the visible text of the report in `frame`.
function inspectPage(frame) {
    const page = frame.contentDocument;
    const queryAll = (query, within = page) => [...within.querySelectorAll(query)];
    const isVisible = element => element.getClientRects().length > 0;
    const getText = element => element.innerText.trim();
    const getLinkTargets = element => queryAll('a', element).map(a => page.querySelector(a.getAttribute('href')));
    return {
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        requestCount: frame.contentWindow.performance.getEntriesByType('resource').length,
        imageWidths: [...page.images].map(image => image.naturalWidth),
        brokenLinkCount: getLinkTargets(page).filter(target => !target).length,
        clippedTableCount: queryAll('.scroll').filter(box => box.scrollWidth > box.clientWidth).length,
        headers: Object.fromEntries(queryAll('.table').map(t => [t.id, queryAll('thead th:not(.label)', t).filter(isVisible).map(getText)])),
        wrappedWordCount: queryAll('.command span').filter(word => word.getClientRects().length !== 1).length,
        commands: queryAll('#provenance .command').map(getText),
        missingCommands: queryAll('#left .command').map(getText),
        paperSummaries: queryAll('.sentence').map(getText),
        headings: queryAll('h2').map(getText),
        methods: queryAll('#methods dt').map(getText),
        claims: queryAll('.finding').map(f => [getText(f.querySelector('.status')), getText(f.querySelector('.summary')), getLinkTargets(f).map(t => t.id)]),
        causes: queryAll('td.lower, td.higher').filter(isVisible).map(cell => getText(getLinkTargets(cell)[0].querySelector('h4'))),
        evidence: queryAll('.cause p').flatMap(getLinkTargets).map(target => target.id),
        hiddenCount: queryAll('h2, h3, h4, li, figure').filter(element => !element.checkVisibility()).length,
        text: page.body.innerText,
    };
}
